from tidegate.clients.datahub.writing.writer import DecisionWriter as DecisionWriter
