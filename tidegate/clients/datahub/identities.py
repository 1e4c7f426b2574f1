from tidegate.clients.datahub.names import identify as identify
