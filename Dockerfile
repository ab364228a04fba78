FROM node:20-bookworm-slim AS page
WORKDIR /web
COPY web .
RUN npm ci --ignore-scripts && npm run build -- --outDir /page

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
COPY --from=page /page /page
RUN STRATA_WEB_DIST=/page cargo build --release --locked --package geostrata --bin strata

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 strata \
    && install --directory --owner strata /var/cache/strata
COPY --from=build /src/target/release/strata /usr/local/bin/strata
USER strata
WORKDIR /home/strata
ENV STRATA_CACHE=/var/cache/strata
EXPOSE 8765
ENTRYPOINT ["strata"]
CMD ["serve", "--listen", "0.0.0.0:8765"]
