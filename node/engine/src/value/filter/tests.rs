use super::*;
use crate::structures::heap;

fn item(number: u64) -> Vec<u8> {
    format!("item:{number}").into()
}

fn bloom(error_rate: f64, capacity: u64, expansion: u64) -> Filter {
    Filter::new(Design::Bloom(Bloom::new(error_rate, capacity, expansion).unwrap()), usize::MAX).unwrap()
}

fn cuckoo(capacity: u64, bucket_size: u64, expansion: u64) -> Filter {
    Filter::new(Design::Cuckoo(Cuckoo::new(capacity, bucket_size, 20, expansion).unwrap()), usize::MAX)
        .unwrap()
}

fn false_positive_rate(filter: &Filter, probes: u64) -> f64 {
    (0..probes).filter(|probe| filter.contains(&item(1 << 40 | probe))).count() as f64 / probes as f64
}

fn image(filter: &Filter) -> Vec<u8> {
    filter.layers.iter().flat_map(|layer| layer.bytes.iter().copied()).chain(filter.header()).collect()
}

#[test]
fn a_full_bloom_filter_has_every_item_and_keeps_to_its_error_rate() {
    // Powers of two leave the least margin.
    for error_rate in [0.9, 0.25, 0.0625, 0.01, 1.0 / 512.0] {
        for (capacity, expansion, layers) in
            [(1, 0, 1), (100, 0, 1), (10_000, 0, 1), (10, 2, 9), (100, 1, 12)]
        {
            let mut filter = bloom(error_rate, capacity, expansion);
            let Design::Bloom(design) = filter.design else { unreachable!() };
            let mut offered = 0;
            while filter.items < design.total_capacity(layers) {
                if !filter.contains(&item(offered)) {
                    filter.add(&item(offered), usize::MAX).unwrap();
                }
                offered += 1;
            }
            assert!(filter.layer_count() == layers && (0..offered).all(|n| filter.contains(&item(n))));
            let measured = false_positive_rate(&filter, (150.0 / error_rate) as u64);
            assert!(measured <= error_rate, "{error_rate} for {capacity} in {layers}: {measured}");
        }
    }
}

#[test]
fn a_cuckoo_filter_never_loses_an_item_to_the_removal_of_another() {
    let mut random = fastrand::Rng::with_seed(1);
    for (bucket_size, expansion) in [(1, 2), (2, 0), (2, 1), (4, 4), (255, 2)] {
        let (mut filter, mut model) = (cuckoo(512, bucket_size, expansion), Vec::new());
        for _ in 0..6000 {
            let (number, before) = (random.u64(..5000), (expansion == 0).then(|| image(&filter)));
            match random.u8(..3) {
                0 if !model.is_empty() => {
                    assert!(filter.remove(&item(model.swap_remove(random.usize(..model.len())))))
                }
                _ if filter.add(&item(number), usize::MAX).is_ok() => model.push(number),
                _ => assert_eq!(before, Some(image(&filter)), "a refusal changes nothing"),
            }
        }
        model.sort();
        assert!(model.chunk_by(u64::eq).all(|copies| filter.count(&item(copies[0])) >= copies.len()));
        assert_eq!(filter.items, model.len() as u64);
        let bound = (2 * bucket_size * filter.layer_count() as u64) as f64 / 65_535.0;
        assert!(false_positive_rate(&filter, (10.0 / bound).min(50_000.0) as u64) <= 2.0 * bound);
    }
}

#[test]
fn items_that_look_alike_in_an_early_layer_are_told_apart_when_one_is_removed() {
    let mut filter = cuckoo(2, 1, 1024);
    filter.add(&item(0), usize::MAX).unwrap();
    let twin = (1..).find(|&number| filter.contains(&item(number))).unwrap();
    [b"filler", &item(twin)[..]].iter().for_each(|item| filter.add(item, usize::MAX).unwrap());
    assert_eq!((filter.layer_count(), filter.count(&item(0)), filter.count(&item(twin))), (2, 1, 2));
    assert!(filter.remove(&item(twin)) && filter.contains(&item(0)));
}

/// Copies, logs and snapshots of every version must agree on these.
#[test]
fn the_bytes_follow_from_the_items_alone() {
    let checksums = [bloom(0.01, 100, 2), cuckoo(128, 2, 2)].map(|mut filter| {
        (0..20_000).for_each(|n| filter.add(&item(n), usize::MAX).unwrap());
        xxh3_128(&image(&filter)) as u32
    });
    assert_eq!(checksums, [2_660_401_579, 3_431_017_025]);
}

#[test]
fn a_damaged_header_is_refused_or_gives_a_filter_that_works() {
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    let headers = [bloom(0.01, 100, 2).header(), cuckoo(128, 2, 2).header()];
    for round in 0..5000 {
        let mut header = headers[round % 2].clone();
        for _ in 0..random.u8(1..3) {
            let number = random.u64(..) >> [0, 32, 48, 58, 62][random.usize(..5)];
            header[8 * random.usize(1..8)..][..8].copy_from_slice(&number.to_le_bytes());
        }
        if let Some(Ok(mut filter)) = Filter::of_header(&header, 1 << 20) {
            accepted += 1;
            filter.load_chunk(random.usize(..100), &[random.u8(..); 20]);
            assert!(filter.add(b"x", 1 << 20).is_err() || filter.contains(b"x"));
        }
    }
    assert!((500..4500).contains(&accepted) && heap::used() == 0, "{accepted}");
}
