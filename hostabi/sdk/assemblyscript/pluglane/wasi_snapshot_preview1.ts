export declare function random_get(buffer: usize, length: i32): i32;
