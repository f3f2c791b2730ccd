# The service on PostgreSQL. `docker compose logs benchd` shows the admin token after the first start.
services:
  benchd:
    build: .
    init: true
    restart: unless-stopped
    # Longer than BENCHD_DRAIN_S, so that a running job can finish or be queued again.
    stop_grace_period: 30s
    ports:
      - "${BENCHD_PUBLISH:-127.0.0.1:8000}:8000"
    environment:
      BENCHD_DATABASE_URL: postgresql://benchd@postgres/benchd
      PGPASSWORD: ${POSTGRES_PASSWORD:-benchd}
      BENCHD_ADMIN_TOKEN: ${BENCHD_ADMIN_TOKEN:-}
      BENCHD_CORS_ORIGINS: ${BENCHD_CORS_ORIGINS:-}
      BENCHD_MACHINE_NAME: ${BENCHD_MACHINE_NAME:-docker}
    volumes:
      - files:/data
    depends_on:
      postgres:
        condition: service_healthy

  # It publishes no port: only the service reaches it.
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: benchd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-benchd}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "benchd"]
      interval: 10s
      retries: 12

volumes:
  files:
  database:
