# One receiver with a local store: REPLAYGATE_TOKEN=... docker compose -f deploy/compose.yaml up --detach
name: replaygate

services:
  receiver:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: replaygate:0.1.0
    environment:
      REPLAYGATE_TOKEN: ${REPLAYGATE_TOKEN:?set it to the bearer token that exporters will send}
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    volumes:
      - data:/data
      # The key is created on first start, apart from the data, so that a backup of one does not hold the other.
      - keys:/keys
      # - ./replaygate.toml:/project/replaygate.toml:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 2m

volumes:
  data:
  keys:
