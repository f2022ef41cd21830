# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  imputo:
    environment:
      # Unlike `auto`, this refuses to start without a GPU.
      IMPUTO_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
