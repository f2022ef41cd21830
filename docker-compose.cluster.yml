# docker compose -f docker-compose.yml -f docker-compose.cluster.yml up -d --scale worker=3
# Set IMPUTO_API_KEYS, POSTGRES_PASSWORD and S3_SECRET in .env, each from `openssl rand -hex 24`.
x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: imputo
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET in .env}

x-store: &store
  <<: *s3-credentials
  IMPUTO_DATABASE_URL: postgresql://imputo:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}@postgres/imputo
  IMPUTO_STORAGE_URL: s3://imputo
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1

x-needs-store: &needs-store
  postgres:
    condition: service_healthy
  s3:
    condition: service_healthy

services:
  imputo:
    command: [imputo, serve, --no-worker]
    environment:
      <<: *store
      IMPUTO_API_KEYS: ${IMPUTO_API_KEYS:?set IMPUTO_API_KEYS in .env}
      IMPUTO_PROCESSES: ${IMPUTO_PROCESSES:-2}
    depends_on: *needs-store

  worker:
    build: .
    command: [imputo, worker]
    init: true
    restart: unless-stopped
    stop_grace_period: 20s
    environment: *store
    depends_on: *needs-store
    # The image's check calls the API, which a worker does not have. /health counts the workers.
    healthcheck:
      disable: true

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: imputo
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    command: [postgres, -c, max_connections=300]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, imputo]
      interval: 3s
      retries: 40

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, filer and volume ports ask for no credentials, so they stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -volume.max=1000 -master.volumeSizeLimitMB=1024
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *s3-credentials
    volumes:
      - s3:/data
    # Healthy once the bucket exists, which this also makes.
    healthcheck:
      test:
        - CMD-SHELL
        - >-
          wget -q -O /dev/null http://127.0.0.1:8888/buckets/imputo/ ||
          { echo 's3.bucket.create -name imputo' | weed shell -master=127.0.0.1:9333; false; }
      interval: 3s
      retries: 40

volumes:
  postgres:
  s3:
