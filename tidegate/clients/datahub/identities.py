from tidegate.clients.datahub.reader import identify as identify
