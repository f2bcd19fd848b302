version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, modernize, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      locale: ""
      ignore-rules: [mosquitto]
    depguard:
      rules:
        wazero:
          files: ["!**/runtime/**", "!**/bench/**"]
          deny:
            - { pkg: github.com/tetratelabs/wazero, desc: only runtime/ imports wazero }
        layers:
          files: ["**/plugs/**", "**/exchange/**", "**/runtime/**", "**/hostabi/**", "**/internal/store/**", "**/kv/**", "**/dedup/**", "**/internal/layout/**", "**/connector/**", "**/internal/commit/**", "**/internal/outbox/**", "**/internal/backlog/**", "!$test", "!**/connectortest/**"]
          deny:
            - { pkg: github.com/pluglane/pluglane/internal/engine, desc: imports point from the engine down }
            - { pkg: github.com/pluglane/pluglane/internal/config, desc: imports point from the engine down }
        vocabulary:
          files: ["**/plugs/*.go", "**/exchange/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/pluglane/pluglane/internal/jsonscan, github.com/pluglane/pluglane/internal/cacheline, github.com/pluglane/pluglane/kv]
          deny:
            - { pkg: github.com/pluglane/pluglane, desc: plugs and exchange are the bottom layer }
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
