# Publishes an image for each version tag. Set the variables REGISTRY and IMAGE, and the two REGISTRY_ secrets.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.IMAGE }}

jobs:
  # Each architecture builds on its own kind of machine: the cloud SDKs take hours under emulation.
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Build, try and push
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          version="${GITHUB_REF_NAME#v}"
          docker build --tag "$IMAGE:$version-$ARCH" .
          test "$(docker run --rm "$IMAGE:$version-$ARCH" --version)" = "nodetide $version"
          docker push "$IMAGE:$version-$ARCH"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Join the architectures under one tag
        run: |
          tag="$IMAGE:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
