from starter.service.app import router as router
