// The host's functions. The compiler takes the name of their import module from that of this file.

export declare function get(selector: usize, length: i32, buffer: usize, capacity: i32): i32;
export declare function set(selector: usize, length: i32, value: usize, valueLength: i32): void;
export declare function del(selector: usize, length: i32): void;
export declare function emit(): void;
export declare function log(level: i32, text: usize, length: i32): void;
export declare function fetch(): i32;
