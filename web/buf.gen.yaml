version: v2
clean: true
inputs:
  - directory: ../proto
    paths: [../proto/rps/v1]
plugins:
  - local: protoc-gen-es
    out: gen
    opt: target=ts
