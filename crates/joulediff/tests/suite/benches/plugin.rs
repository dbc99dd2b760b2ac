//! Benchmarks in joules. All but `idle set-up` are busy throughout.

use std::time::{Duration, Instant};

use joulediff_criterion::{BatchSize, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};

const MILLISECOND: Duration = Duration::from_millis(1);

fn spin(time: Duration) -> Duration {
    let start = Instant::now();
    while start.elapsed() < time {}
    start.elapsed()
}

fn timed(c: &mut Criterion) {
    c.bench_function("iter", |b| b.iter(|| spin(MILLISECOND)));
    // It claims a millisecond for each call, however long the machine took.
    let claim = |calls: u64| (spin(MILLISECOND / 50 * calls as u32), MILLISECOND * calls as u32).1;
    c.bench_function("custom", |b| b.iter_custom(claim));
    c.bench_function("tiny batches", |b| b.iter_batched(|| 1, |it| it + 1, BatchSize::PerIteration));
    c.bench_function("idle set-up", |b| {
        b.iter_batched(
            || std::thread::sleep(9 * MILLISECOND),
            |()| spin(MILLISECOND),
            BatchSize::PerIteration,
        )
    });
    let mut group = c.benchmark_group("linear");
    group.sampling_mode(SamplingMode::Linear).throughput(Throughput::Bytes(4096));
    group.bench_function("custom", |b| b.iter_custom(claim));
}

criterion_group!(benches, timed);
criterion_main!(benches);
