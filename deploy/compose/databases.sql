-- Runs once, when PostgreSQL's volume is empty. Neither role can open the other's databases.

\set store_password `cat /run/secrets/store-password`
\set temporal_password `cat /run/secrets/temporal-password`

CREATE ROLE tidegate LOGIN PASSWORD :'store_password';
CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';

CREATE DATABASE tidegate OWNER tidegate;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;

REVOKE ALL ON DATABASE tidegate, temporal, temporal_visibility FROM PUBLIC;
