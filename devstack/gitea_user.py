from devstack.gitea import GiteaUser as GiteaUser
