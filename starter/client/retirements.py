from starter.client.launch import retire as retire
