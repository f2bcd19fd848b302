;; A plug that does what each message tells it to, so that a test's input decides what goes wrong.
(module
  (import "pluglane_v1" "get" (func $get (param i32 i32 i32 i32) (result i32)))
  (import "pluglane_v1" "set" (func $set (param i32 i32 i32 i32)))
  (import "pluglane_v1" "emit" (func $emit))
  (memory (export "memory") 1)
  (data (i32.const 0) "timer")
  (data (i32.const 16) "body.timer")
  (data (i32.const 32) "body.delay")
  (data (i32.const 48) "body.fail")
  (data (i32.const 64) "attempt")
  (data (i32.const 80) "config.mended")
  (data (i32.const 96) "destination")
  (data (i32.const 112) "fired")
  (data (i32.const 128) "body.split")
  (data (i32.const 144) "error")
  (data (i32.const 160) "told to fail")
  (data (i32.const 1024) "state.") ;; and then a timer's name

  (func $has (param $selector i32) (param $length i32) (result i32)
    (i32.ge_s (call $get (local.get $selector) (local.get $length) (i32.const 0) (i32.const 0)) (i32.const 0)))

  ;; Adds an "f" to the state that has the timer's name, and sends that name to the destination "fired".
  (func $fire (param $name i32) (local $selector i32)
    (local.set $selector (i32.add (local.get $name) (i32.const 6)))
    (call $set (i32.const 1024) (local.get $selector) (i32.const 112)
      (i32.add (i32.const 1) (call $has (i32.const 1024) (local.get $selector))))
    (call $set (i32.const 16) (i32.const 10) (i32.const 1030) (local.get $name))
    (call $set (i32.const 96) (i32.const 11) (i32.const 112) (i32.const 5)))

  ;; "timer" is the selector of a timer to set to "delay". "fail" is a digit, the count of attempts that are
  ;; to end in a retry, unless the config has "mended".
  (func (export "handle") (result i32) (local $length i32)
    (local.set $length (call $get (i32.const 0) (i32.const 5) (i32.const 1030) (i32.const 200)))
    (if (i32.ge_s (local.get $length) (i32.const 0))
      (then (call $fire (local.get $length)) (return (i32.const 0))))

    (local.set $length (call $get (i32.const 16) (i32.const 10) (i32.const 2048) (i32.const 200)))
    (if (i32.ge_s (local.get $length) (i32.const 0))
      (then (call $set (i32.const 2048) (local.get $length)
        (i32.const 2304) (call $get (i32.const 32) (i32.const 10) (i32.const 2304) (i32.const 200)))))

    (if (call $has (i32.const 80) (i32.const 13)) (then (return (i32.const 0))))
    (if (i32.eq (call $get (i32.const 48) (i32.const 9) (i32.const 3000) (i32.const 1)) (i32.const 1))
      (then
        (drop (call $get (i32.const 64) (i32.const 7) (i32.const 3001) (i32.const 1)))
        (if (i32.le_u (i32.load8_u (i32.const 3001)) (i32.load8_u (i32.const 3000)))
          (then
            (call $set (i32.const 144) (i32.const 5) (i32.const 160) (i32.const 12))
            (return (i32.const 2))))))
    (i32.const 0))

  ;; Makes two of a message that has "split". If that is a digit, it is the second one's "fail".
  (func (export "split") (result i32)
    (if (call $has (i32.const 128) (i32.const 10)) (then (call $emit)))
    (if (i32.eq (call $get (i32.const 128) (i32.const 10) (i32.const 3000) (i32.const 1)) (i32.const 1))
      (then (call $set (i32.const 48) (i32.const 9) (i32.const 3000) (i32.const 1))))
    (i32.const 0)))
