# At https://api.slack.com/apps: Create New App, "From a manifest". See docs/reference/approvals.md.
display_information:
  name: tidegate
  description: Asks for approval of schema changes and their repairs.
features:
  bot_user:
    display_name: tidegate
    always_online: false
oauth_config:
  scopes:
    bot:
      - chat:write # post, update and answer
      - channels:history # find a message whose answer was lost
      - groups:history # the same in a private channel
      - users:read
      - users:read.email # tell who clicked
settings:
  interactivity:
    is_enabled: true
    # With a public URL, give it here and turn Socket Mode off.
    # request_url: https://tidegate.example.com/webhook/slack
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
