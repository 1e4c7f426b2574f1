from starter.client.launch import propose as propose
