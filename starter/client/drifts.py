from starter.client.launch import detect_drift as detect_drift
