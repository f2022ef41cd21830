services:
  imputo:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 20s
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Left empty, a key is made at the first start: docker compose exec imputo imputo key
      IMPUTO_API_KEYS: ${IMPUTO_API_KEYS:-}
    volumes:
      - models_store:/models_store

volumes:
  models_store:
