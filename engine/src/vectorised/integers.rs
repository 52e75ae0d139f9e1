//! Arithmetic on bigints without a branch for each row. `None` asks for the general way.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;
use multiversion::multiversion;

pub(crate) fn add(left: &ColumnarValue, right: &ColumnarValue) -> Option<ArrayRef> {
    combine(left, right, |a, b| {
        let sum = a.wrapping_add(b);
        (sum, (a ^ sum) & (b ^ sum))
    })
}

pub(crate) fn subtract(left: &ColumnarValue, right: &ColumnarValue) -> Option<ArrayRef> {
    combine(left, right, |a, b| {
        let difference = a.wrapping_sub(b);
        (difference, (a ^ b) & (a ^ difference))
    })
}

/// By a positive constant. `result` is given a value, its quotient, and that times the divisor.
///
/// Times come in order, so most stretches of them have one quotient, and need one division.
pub(crate) fn divide(
    left: &ColumnarValue,
    right: &ColumnarValue,
    result: impl Fn(i64, i64, i64) -> i64,
) -> Option<ArrayRef> {
    let (Operand::Column(values), Operand::Constant(divisor @ 1..)) =
        (Operand::of(left)?, Operand::of(right)?)
    else {
        return None;
    };
    let mut results = Vec::with_capacity(values.len());
    for stretch in values.chunks(32) {
        let (quotient, whole) = (stretch[0] / divisor, stretch[0] / divisor * divisor);
        // Negative unless the value is from `whole` up to the next multiple.
        let outside = |value: i64| {
            value
                | value.wrapping_sub(whole)
                | (divisor - 1).wrapping_sub(value.wrapping_sub(whole))
        };
        if stretch
            .iter()
            .fold(0, |signs, &value| signs | outside(value))
            >= 0
        {
            results.extend(stretch.iter().map(|&value| result(value, quotient, whole)));
        } else {
            results.extend(
                stretch
                    .iter()
                    .map(|&value| result(value, value / divisor, value / divisor * divisor)),
            );
        }
    }
    Some(Arc::new(Int64Array::from(results)))
}

pub(super) fn least(left: &ColumnarValue, right: &ColumnarValue) -> Option<ArrayRef> {
    combine(left, right, |a, b| (a.min(b), 0))
}

pub(super) fn greatest(left: &ColumnarValue, right: &ColumnarValue) -> Option<ArrayRef> {
    combine(left, right, |a, b| (a.max(b), 0))
}

#[derive(Clone, Copy)]
enum Operand<'a> {
    Column(&'a [i64]),
    Constant(i64),
}

impl<'a> Operand<'a> {
    fn of(value: &'a ColumnarValue) -> Option<Self> {
        match value {
            ColumnarValue::Array(array) if array.null_count() == 0 => Some(Self::Column(
                array.as_primitive_opt::<Int64Type>()?.values(),
            )),
            ColumnarValue::Scalar(ScalarValue::Int64(constant)) => constant.map(Self::Constant),
            _ => None,
        }
    }
}

/// `operation` gives a result, and a number that is negative if that overflowed.
fn combine(
    left: &ColumnarValue,
    right: &ColumnarValue,
    operation: impl Fn(i64, i64) -> (i64, i64),
) -> Option<ArrayRef> {
    let results = match (Operand::of(left)?, Operand::of(right)?) {
        (Operand::Column(a), Operand::Column(b)) => each_row(a, b, operation),
        (Operand::Column(a), Operand::Constant(b)) => each_row(a, a, |a, _| operation(a, b)),
        (Operand::Constant(a), Operand::Column(b)) => each_row(b, b, |_, b| operation(a, b)),
        (Operand::Constant(_), Operand::Constant(_)) => None,
    };
    Some(Arc::new(Int64Array::from(results?)))
}

#[multiversion(targets = "simd")]
fn each_row<F: Fn(i64, i64) -> (i64, i64)>(a: &[i64], b: &[i64], operation: F) -> Option<Vec<i64>> {
    let (mut results, mut signs) = (vec![0; a.len()], 0);
    for ((result, &a), &b) in results.iter_mut().zip(a).zip(b) {
        let (value, sign) = operation(a, b);
        *result = value;
        signs |= sign;
    }
    (signs >= 0).then_some(results)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn number() -> impl Strategy<Value = i64> {
        prop_oneof![20 => -3..3_i64, 1 => Just(i64::MIN), 1 => Just(i64::MAX), 1 => any::<i64>()]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn quotients_and_remainders_are_those_of_each_row(
            start in prop_oneof![-40..40_i64, Just(i64::MAX - 300), Just(i64::MIN)], steps in vec(0..3_i64, 1..100),
            divisor in prop_oneof![1..80_i64, Just(i64::MAX)],
        ) {
            let values: Vec<_> = steps.iter().scan(start, |value, step| { *value += step; Some(*value) }).collect();
            let operands = (ColumnarValue::Array(Arc::new(Int64Array::from(values.clone()))), ColumnarValue::Scalar(divisor.into()));
            let found = |result: fn(i64, i64, i64) -> i64| divide(&operands.0, &operands.1, result).unwrap().as_primitive::<Int64Type>().values().to_vec();
            prop_assert_eq!(found(|_, quotient, _| quotient), values.iter().map(|value| value / divisor).collect::<Vec<_>>());
            prop_assert_eq!(found(|value, _, whole| value - whole), values.iter().map(|value| value % divisor).collect::<Vec<_>>());
        }

        #[test]
        fn results_are_exact_or_declined(rows in vec((number(), number()), 1..20), constant in 0..3_usize) {
            let column = |values: Vec<i64>| ColumnarValue::Array(Arc::new(Int64Array::from(values)));
            let mut sides: [Vec<i64>; 2] = rows.into_iter().unzip().into();
            let mut operands = sides.clone().map(column);
            if let Some(side) = sides.get_mut(constant) {
                let first = side[0];
                side.fill(first);
                operands[constant] = ColumnarValue::Scalar(first.into());
            }
            let check = |found: Option<ArrayRef>, model: fn(i64, i64) -> Option<i64>| {
                let expected: Option<Vec<_>> = sides[0].iter().zip(&sides[1]).map(|(&a, &b)| model(a, b)).collect();
                assert_eq!(found.map(|found| found.as_primitive::<Int64Type>().values().to_vec()), expected);
            };
            let [left, right] = &operands;
            check(add(left, right), i64::checked_add);
            check(subtract(left, right), i64::checked_sub);
            check(least(left, right), |a, b| Some(a.min(b)));
            check(greatest(left, right), |a, b| Some(a.max(b)));
        }
    }
}
