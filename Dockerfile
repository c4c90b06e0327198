# The host and the example plugins, on nothing but the libraries that the binary links to.
#
#   docker build --tag berth:0.1.0 .

FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package berth \
 && PLUGINS_TARGET=/src/target/plugins hack/plugins.sh \
 && deploy/image/rootfs.sh target/release/berth dist/plugins /rootfs

FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/berth"]
CMD ["run", "--plugins=/plugins", "--listen=:8081"]
