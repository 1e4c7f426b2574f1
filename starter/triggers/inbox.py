from starter.triggers.change_feed import keep_events as keep_events
