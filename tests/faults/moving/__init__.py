"""Seeded stories in which the world moves during a drift run, judged by executing the code.

script      which moves a story has, and at which moments
table       the table's columns and rows; readers has the SQL that reads it
repository  a repository as its people see it; world has all that moves, and its history
moves       what can happen to the world
people      run commands, approve, merge and follow remedies
play        plays one story, with a proxy before each service
oracle      executes SQL on DuckDB; truth holds runs and pull requests to it
report      counts what was played
"""
