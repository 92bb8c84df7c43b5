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
    let count = ranks.len() as u32;
    let rank_sum = ranks.sum::<usize>() as u32;
    let source = stream(0, 0, round);
    move |position| {
        let word = source(position);
        let sum = |half: u32| {
            count
                .wrapping_mul(half >> 4)
                .wrapping_add(rank_sum.wrapping_mul(half | 1))
        };
        pair(
            sum(word as u32).to_ne_bytes(),
            sum((word >> 32) as u32).to_ne_bytes(),
        )
    }
}

/// One double or two floats, summed over `ranks`. They are small multiples of a quarter, so that
/// the sum is exact in any order.
pub fn fractions(ranks: Range<usize>, round: usize, is_double: bool) -> impl Fn(u64) -> u64 {
    let count = ranks.len() as u64;
    let source = stream(0, 0, round);
    let weights: u64 = ranks.map(|rank| rank as u64 % 8).sum();
    move |position| {
        let sum =
            |bits: u64| (count * (bits % 16 + 1) + weights * (bits / 16 % 8 + 1)) as f64 / 4.0;
        let word = source(position);
        let single = |bits| (sum(bits) as f32).to_ne_bytes();
        if is_double {
            sum(word).to_bits()
        } else {
            pair(single(word), single(word >> 32))
        }
    }
}

/// A value with its rank, for `MPI_MINLOC`. Without a rank: the least of all `size` ranks.
pub fn located(rank: Option<usize>, size: usize, round: usize) -> impl Fn(u64) -> u64 {
    let source = stream(0, 0, round);
    move |position| {
        let word = source(position);
        let winner = (word >> 32) as usize % size;
        let least = i32::from(word as i16);
        let rank = rank.unwrap_or(winner);
        let value = if rank == winner {
            least
        } else {
            least + 1 + rank as i32 % 3
        };
        pair(value.to_ne_bytes(), (rank as i32).to_ne_bytes())
    }
}

/// The terms of two ranks, added.
pub fn terms_of_two(ranks: [usize; 2], round: usize) -> impl Fn(u64) -> u64 {
    let sources = ranks.map(|rank| terms(rank..rank + 1, round));
    move |position| {
        let [a, b]: [[u32; 2]; 2] = sources
            .each_ref()
            .map(|terms| bytemuck::cast(terms(position)));
        bytemuck::cast([a[0].wrapping_add(b[0]), a[1].wrapping_add(b[1])])
    }
}

/// The vector of `MPI_DOUBLE_INT` that is accumulated. Each pair has four bytes of padding.
pub const PAIRS_IN_BLOCK: u64 = 3;
pub const PAIRS_IN_STRIDE: u64 = 5;
pub const PAIR_BLOCK_BYTES: usize = 16 * PAIRS_IN_STRIDE as usize;

/// What `owner` holds once the pairs of `other` have been accumulated with `MPI_MINLOC`. With
/// itself as `other`, that is what it starts with.
pub fn least_pairs(owner: usize, other: usize, round: usize) -> impl Fn(u64) -> u64 {
    move |position| {
        let index = position / 2;
        let pair_of = |rank: usize| (stream(rank, 0, round)(index) % 1000, rank);
        let is_in_vector = index % PAIRS_IN_STRIDE < PAIRS_IN_BLOCK;
        let (value, rank) = pair_of(owner).min(pair_of(if is_in_vector { other } else { owner }));
        match position % 2 {
            0 => (value as f64).to_bits(),
            _ => pair((rank as i32).to_ne_bytes(), [0; 4]),
        }
    }
}
