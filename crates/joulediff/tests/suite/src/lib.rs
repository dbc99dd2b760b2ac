//! Work of known cost.

use std::hint::black_box;

/// Some instructions for each of `steps`.
#[inline(never)]
pub fn work(steps: u64) -> u64 {
    let mut sum = 0_u64;
    for step in 0..black_box(steps) {
        sum = black_box(sum.wrapping_add(step));
    }
    sum
}

/// From 1,000 to about 64,000 steps, evenly in their logarithm.
pub fn steps_for(random: u64) -> u64 {
    (1_000.0 * 2f64.powf((random % 6_000) as f64 / 1_000.0)) as u64
}

/// Two nested loops, an index and a call into `std::slice`.
#[inline(never)]
pub fn sorted_products(numbers: &[u32]) -> Vec<u32> {
    let mut products = Vec::new();
    for first in numbers {
        for second in numbers {
            products.push(first * second + numbers[0]);
        }
    }
    products.sort_unstable();
    products
}

/// Linked in, and never run.
#[inline(never)]
pub fn unreached(mut number: u32) -> u32 {
    while black_box(number) > 3 {
        number /= 3;
    }
    number
}
