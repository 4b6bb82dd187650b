FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package nodetide
# The image holds the binary, the few libraries that it links to, and the certificate authorities.
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
RUN install -D target/release/nodetide /image/nodetide \
 && ldd /image/nodetide | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory=/image \
 && cp --parents /etc/ssl/certs/ca-certificates.crt /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["/nodetide"]
CMD ["run"]
