from tidegate.reports.chat_messages import run_card as run_card
