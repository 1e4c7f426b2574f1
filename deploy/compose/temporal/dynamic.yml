# Temporal's dynamic configuration. The server needs the file, and tidegate needs no setting in it.
{}
