# docker compose up --scale worker=3
name: talweg

x-talweg: &talweg
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  volumes:
    - data:/data
  depends_on:
    redis:
      condition: service_healthy

x-settings: &settings
  TALWEG_DATA_DIR: /data
  TALWEG_BROKER_URL: redis://redis:6379/0
  TALWEG_API_KEY: ${TALWEG_API_KEY:-}
  TALWEG_MAX_JOB_BYTES: ${TALWEG_MAX_JOB_BYTES:-}

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 5m # the first start compiles the engine

services:
  api:
    <<: *talweg
    command: [talweg, api]
    environment:
      <<: *settings
      TALWEG_HOST: 0.0.0.0
      TALWEG_PORT: 8000
      # Safe only while the port is published on 127.0.0.1. A key, if set, is still required.
      TALWEG_AUTH: "off"
      TALWEG_ALLOWED_HOSTS: localhost,127.0.0.1,[::1],api
      TALWEG_CORS_ORIGINS: ${TALWEG_CORS_ORIGINS:-}
    ports:
      - 127.0.0.1:${TALWEG_PORT:-8000}:8000
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz').raise_for_status()"]

  worker:
    <<: *talweg
    command: [talweg, worker]
    environment:
      <<: *settings
      TALWEG_WORKERS: ${TALWEG_WORKERS:-}
    healthcheck:
      <<: *health
      test: [CMD, talweg, workers, --local, --url, "http://api:8000"]

  redis:
    image: redis:8-alpine
    # Messages are only hints, and lost ones are sent again, so Redis keeps nothing.
    command: [redis-server, --port, "6379", --save, ""]
    restart: unless-stopped
    healthcheck:
      interval: 2s
      test: [CMD, redis-cli, -p, "6379", ping]

volumes:
  data:
