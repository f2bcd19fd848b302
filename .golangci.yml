version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, modernize, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      locale: ""
    depguard:
      rules:
        wazero:
          files: ["!**/runtime/**", "!**/bench/**"]
          deny:
            - { pkg: github.com/tetratelabs/wazero, desc: only runtime/ imports wazero }
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
