# Put NIADRA_MASTER_KEY, POSTGRES_PASSWORD and NIADRA_PUBLIC_URL in deploy/.env, then: docker compose up -d
# Add NIADRA_PROXY_COUNT=1 there once the TLS proxy is in front.
# The link that creates the first admin is in: docker compose logs web
name: niadra-console

x-console: &console
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  stop_grace_period: 25s
  env_file: .env
  environment:
    NIADRA_MASTER_KEY: ${NIADRA_MASTER_KEY:?make one with openssl rand -hex 32}
    DATABASE_URL: postgresql://niadra:${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}@postgres/niadra
    REDIS_URL: redis://redis
  volumes: ["data:/data"]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  web:
    <<: *console
    command: ["serve", "--bind", "0.0.0.0:8000", "--no-jobs"]
    # Loopback only: a TLS proxy goes in front.
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 60s

  worker:
    <<: *console
    command: ["worker"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: niadra
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "niadra"]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    # Redis only tells workers when to run a job. The work itself is in the database, so nothing here needs saving.
    command: ["redis-server", "--save", ""]

volumes:
  data:
  postgres:
