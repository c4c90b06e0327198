# The host and the example plugins, on nothing but the libraries that the binary links to.
#
#   docker build --tag berth:0.1.0 .

FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
# Builds for several platforms run at once, and each would take the other's binary from a shared cache.
ARG TARGETPLATFORM
RUN --mount=type=cache,id=berth-registry-$TARGETPLATFORM,sharing=locked,target=/usr/local/cargo/registry \
    --mount=type=cache,id=berth-target-$TARGETPLATFORM,sharing=locked,target=/src/target \
    cargo build --release --locked --package berth \
 && PLUGINS_TARGET=/src/target/plugins hack/plugins.sh \
 && deploy/image/rootfs.sh target/release/berth dist/plugins /rootfs

FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/berth"]
CMD ["run", "--plugins=/plugins", "--listen=:8081"]
