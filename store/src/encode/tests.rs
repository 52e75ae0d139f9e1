//! Whatever we encode, the `parquet` crate's reader must give back.

use arrow::array::{
    ArrayRef, BooleanArray, DictionaryArray, Float64Array, Int32Array, Int64Array, ListBuilder,
    StringArray, StringBuilder, StringViewArray,
};
use arrow::datatypes::{DataType, Field};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// How a column's values are drawn: their bits, a factor, and how many in four are NULL.
type Spread = (u32, i64, u64);

fn column(field: &Field, noise: &[u64], (bits, factor, nulls): Spread) -> ArrayRef {
    let value = |noise: &u64| {
        let is_null = field.is_nullable() && noise % 4 < nulls;
        (!is_null).then(|| (noise.unbounded_shr(64 - bits) as i64).wrapping_mul(factor))
    };
    let values = noise.iter().map(value);
    let text = |value: i64| "é".repeat(value.rem_euclid(9) as usize);
    match field.data_type() {
        DataType::Int64 => Arc::new(Int64Array::from_iter(values)),
        DataType::Int32 => Arc::new(Int32Array::from_iter(
            values.map(|value| Some(value? as i32)),
        )),
        DataType::Float64 => Arc::new(Float64Array::from_iter(
            values.map(|value| Some(f64::from_bits(value? as u64))),
        )),
        DataType::Boolean => Arc::new(BooleanArray::from_iter(
            values.map(|value| Some(value? % 2 == 1)),
        )),
        DataType::Utf8View => Arc::new(StringViewArray::from_iter(
            values.map(|value| value.map(text)),
        )),
        DataType::List(_) => {
            let mut lists = ListBuilder::new(StringBuilder::new());
            values.for_each(|value| lists.append_value([value.map(text)]));
            Arc::new(lists.finish())
        }
        _ => {
            let keys =
                Int32Array::from_iter(values.map(|value| Some(value?.rem_euclid(600) as i32)));
            let texts = StringArray::from_iter_values((0..600).map(|key| key.to_string()));
            Arc::new(DictionaryArray::new(keys, Arc::new(texts)))
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn blocks_read_back_equal(
        table in select(&Table::ALL[..]),
        noise in prop::collection::vec(any::<u64>(), 4..700),
        spreads in prop::collection::vec((prop_oneof![0..9_u32, 0..=64_u32], select(&[1, 1, -1, 1000][..]), 0..=4_u64), 11),
        offset in 0..4_usize,
    ) {
        let schema = table.stored_schema();
        let columns = schema.fields().iter().zip(spreads).map(|(field, spread)| column(field, &noise, spread));
        let rows = RecordBatch::try_new(Arc::clone(&schema), columns.collect()).unwrap();
        let rows = rows.slice(offset, noise.len() - offset);
        let (encoder, mut file) = (BlockEncoder::new(table).unwrap(), FileEncoder::new(table).unwrap());
        file.append(encoder.encode(&rows).unwrap()).unwrap();

        let options = ArrowReaderOptions::new().with_schema(schema);
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file.finish().unwrap().0, options);
        prop_assert_eq!(reader.unwrap().build().unwrap().next().unwrap().unwrap(), rows);
    }
}
