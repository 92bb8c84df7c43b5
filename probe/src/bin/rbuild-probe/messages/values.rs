//! The words that go through MPI, by position. Each depends on rank and round too, and a result
//! over thousands of ranks costs no more to work out than one rank's part.

use std::ops::Range;

/// The words that `sender` has for `part`.
pub fn stream(sender: usize, part: usize, round: usize) -> impl Fn(u64) -> u64 + Copy {
    let mix = |seed: u64, value: usize| {
        let product = (seed ^ value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ (product >> 29)
    };
    let seed = [sender, part, round].into_iter().fold(0x5bd1_e995, mix);
    move |position| {
        let value = seed.wrapping_add(position.wrapping_mul(0xd6e8_feb8_6659_fd93));
        value ^ (value >> 32)
    }
}

fn pair(first: [u8; 4], second: [u8; 4]) -> u64 {
    bytemuck::cast([first, second])
}

/// Pairs of 32-bit terms, summed over `ranks`. A rank's term is `a + rank * b`.
pub fn terms(ranks: Range<usize>, round: usize) -> impl Fn(u64) -> u64 {
    let (count, rank_sum, source) =
        (ranks.len() as u32, ranks.sum::<usize>() as u32, stream(0, 0, round));
    move |position| {
        let word = source(position);
        let sum =
            |half: u32| count.wrapping_mul(half >> 4).wrapping_add(rank_sum.wrapping_mul(half | 1));
        pair(sum(word as u32).to_ne_bytes(), sum((word >> 32) as u32).to_ne_bytes())
    }
}

/// One double or two floats, summed over `ranks`. They are small multiples of a quarter, so that
/// the sum is exact in any order.
pub fn fractions(ranks: Range<usize>, round: usize, is_double: bool) -> impl Fn(u64) -> u64 {
    let (count, source) = (ranks.len() as u64, stream(0, 0, round));
    let weights: u64 = ranks.map(|rank| rank as u64 % 8).sum();
    move |position| {
        let sum =
            |bits: u64| (count * (bits % 16 + 1) + weights * (bits / 16 % 8 + 1)) as f64 / 4.0;
        let (word, single) = (source(position), |bits| (sum(bits) as f32).to_ne_bytes());
        if is_double { sum(word).to_bits() } else { pair(single(word), single(word >> 32)) }
    }
}

/// A value with its rank, for `MPI_MINLOC`. Without a rank: the least of all `size` ranks.
pub fn located(rank: Option<usize>, size: usize, round: usize) -> impl Fn(u64) -> u64 {
    let source = stream(0, 0, round);
    move |position| {
        let word = source(position);
        let (winner, least) = ((word >> 32) as usize % size, i32::from(word as i16));
        let rank = rank.unwrap_or(winner);
        let value = if rank == winner { least } else { least + 1 + rank as i32 % 3 };
        pair(value.to_ne_bytes(), (rank as i32).to_ne_bytes())
    }
}
