//! Benchmarks that know nothing of joulediff.

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;

use criterion::{BatchSize, Criterion, criterion_group, criterion_main};
use sample::{sorted_products, steps_for, unreached, work};

/// As in the appendix of Hijdra (2024).
fn nops(c: &mut Criterion) {
    let mut group = c.benchmark_group("nops");
    for size in [100, 1_000, 10_000, 100_000, 1_000_000] {
        // SAFETY: it does nothing.
        let nop = |_| unsafe { std::arch::asm!("nop") };
        group.bench_function(size.to_string(), |b| b.iter(|| (0..size).for_each(nop)));
    }
}

fn chance(c: &mut Criterion) {
    let random = RandomState::new().hash_one(1);
    for (name, steps) in [("unseeded", steps_for(random)), ("seeded", steps_for(3_000))] {
        c.bench_function(name, |b| b.iter(|| work(steps)));
    }
    c.bench_function("random batches", |b| {
        let setup = || RandomState::new().hash_one(1);
        b.iter_batched(setup, |number| work(100) ^ number, BatchSize::SmallInput)
    });
}

fn shapes(c: &mut Criterion) {
    c.bench_function("a+b (x) [y] $z|\\d", |b| b.iter(|| work(1_000)));
    c.bench_function("aab x y z", |b| {
        b.iter_batched(|| work(50_000), |_| work(1_000), BatchSize::PerIteration)
    });
    c.bench_function("products", |b| b.iter(|| sorted_products(black_box(&[3, 1, 2, 5, 4]))));
    c.bench_function("threads", |b| b.iter(|| std::thread::spawn(|| work(10_000)).join()));
    if black_box(false) {
        unreached(9);
    }
}

criterion_group!(benches, nops, chance, shapes);
criterion_main!(benches);
