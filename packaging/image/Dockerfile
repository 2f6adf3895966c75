# From the checkout's root: docker build -t klamm -f packaging/image/Dockerfile .
FROM rust:alpine AS build
RUN apk add --no-cache build-base
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY config config
COPY src src
# Cargo wants the file of the test target that Cargo.toml names.
COPY tests/broker/main.rs tests/broker/
RUN CARGO_PROFILE_RELEASE_STRIP=true cargo build --release --locked --bin klamm
COPY packaging/image/server.properties ./
RUN install -D target/release/klamm /image/usr/bin/klamm \
 && install -D -m 644 server.properties /image/etc/klamm/server.properties \
 && install -d -m 1777 /image/tmp \
 && install -d -m 755 /image/var/lib/kafka \
 && install -d -m 775 -o 1000 /image/var/lib/kafka/data

# `packaging/build image` reads this stage too, and expects each instruction once and on one line.
FROM scratch
COPY --from=build /image /
USER 1000:0
WORKDIR /tmp
ENV PATH=/usr/bin KLAMM_HTTP=127.0.0.1:9099
EXPOSE 9092
VOLUME /var/lib/kafka/data
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["klamm", "health"]
ENTRYPOINT ["klamm"]
CMD ["/etc/klamm/server.properties"]
