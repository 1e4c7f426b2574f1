from worker.queues import WorkerGroup as WorkerGroup
