# `goreleaser release --snapshot --clean` builds everything into dist/.
version: 2
project_name: hop

before:
  hooks:
    - packaging/man-page bin/man

builds:
  - &build
    id: hop
    main: ./cmd/hop
    binary: hop
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: hop-hook
    main: ./cmd/hop-hook
    binary: hop-hook
    ldflags: [-s -w]

archives:
  - files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs/*
      - {src: cmd/hop/completion/*, dst: completion, strip_parent: true}
      - {src: bin/man/hop.1.gz, dst: man, strip_parent: true}

nfpms:
  - formats: [deb]
    maintainer: The Hop authors
    license: MIT
    section: vcs
    description: |-
      prompt-native version control for coding agents
      Hop runs coding agents side by side in a Git repository. It records each
      prompt, checks each turn's work and commits it to your branch.
    dependencies: ["git (>= 1:2.38)"]
    contents:
      - {src: cmd/hop/completion/hop.bash, dst: /usr/share/bash-completion/completions/hop}
      - {src: cmd/hop/completion/hop.zsh, dst: /usr/share/zsh/vendor-completions/_hop}
      - {src: cmd/hop/completion/hop.fish, dst: /usr/share/fish/vendor_completions.d/hop.fish}
      - {src: bin/man/hop.1.gz, dst: /usr/share/man/man1/hop.1.gz}
      - {src: LICENSE, dst: /usr/share/doc/hop/copyright}
      - {src: ./*.md, dst: /usr/share/doc/hop/}
      - {src: docs/, dst: /usr/share/doc/hop/docs/}

snapshot:
  version_template: "{{ incminor .Version }}-dev.g{{ .ShortCommit }}"

changelog:
  disable: true

release:
  disable: true
