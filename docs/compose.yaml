# The server with PostgreSQL. deployment.md says which variables to set.
name: drperf

services:
  bot:
    build: {context: .., target: bot}
    restart: unless-stopped
    init: true
    environment:
      DRPERF_APP_ID: ${DRPERF_APP_ID:?the App's id}
      DRPERF_PRIVATE_KEY: /run/secrets/private_key
      DRPERF_WEBHOOK_SECRET: ${DRPERF_WEBHOOK_SECRET:-}
      DRPERF_API_URL: ${DRPERF_API_URL:-https://api.github.com}
      DRPERF_PUBLIC_URL: ${DRPERF_PUBLIC_URL:-}
      DRPERF_DASHBOARD: ${DRPERF_DASHBOARD:-auto}
      DRPERF_DASHBOARD_TOKEN: ${DRPERF_DASHBOARD_TOKEN:-}
      DRPERF_DATABASE_URL: postgresql://drperf@database/drperf
      PGPASSWORD: ${POSTGRES_PASSWORD:?a password for the database}
    secrets: [private_key]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/data"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      database: {condition: service_healthy}

  database:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: drperf
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=drperf]
      interval: 5s
      retries: 12

secrets:
  private_key:
    file: ${DRPERF_PRIVATE_KEY:?the path of the App's private key}

volumes:
  data:
  database:
