//! Scalar functions that read the names of functions, and stacks of them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType::{self, Boolean, Utf8View};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use tine_calls::{Texts, names};

pub fn name_functions() -> [Arc<ScalarUDF>; 4] {
    let frames = DataType::new_list(DataType::Utf8, true);
    [
        function("short_name", vec![Utf8View], Utf8View, |arguments| {
            part_of_each(&arguments[0], names::brief)
        }),
        function("class_of", vec![Utf8View], Utf8View, |arguments| {
            part_of_each(&arguments[0], |name| names::class_and_method(name).0)
        }),
        function(
            "outermost_own_frame",
            vec![frames, Utf8View],
            Utf8View,
            outermost_own_frame,
        ),
        function(
            "wildcard_match",
            vec![Utf8View, Utf8View],
            Boolean,
            |arguments| {
                let pairs = arguments[0]
                    .as_string_view()
                    .iter()
                    .zip(arguments[1].as_string_view());
                let matched = pairs.map(|(text, patterns)| Some(names::matches(patterns?, text?)));
                Ok(Arc::new(matched.collect::<BooleanArray>()))
            },
        ),
    ]
}

fn function(
    name: &str,
    takes: Vec<DataType>,
    gives: DataType,
    call: fn(&[ArrayRef]) -> Result<ArrayRef>,
) -> Arc<ScalarUDF> {
    let call = move |arguments: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(call(
            &ColumnarValue::values_to_arrays(arguments)?,
        )?))
    };
    Arc::new(create_udf(
        name,
        takes,
        gives,
        Volatility::Immutable,
        Arc::new(call),
    ))
}

/// Takes each distinct name apart once. An empty part is NULL.
fn part_of_each(column: &ArrayRef, part: fn(&str) -> &str) -> Result<ArrayRef> {
    let mut texts = Texts::default();
    let numbers = UInt32Array::from(texts.numbers(column)?);
    let parts = (0..texts.count() as u32)
        .map(|text| Some(part(&texts[text])).filter(|part| !part.is_empty()));
    Ok(take(&parts.collect::<StringViewArray>(), &numbers, None)?)
}

/// Without patterns, a frame is the user's own unless it is known to be the system's.
fn outermost_own_frame(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let stacks = arguments[0].as_list::<i32>();
    let frames = cast(stacks.values(), &DataType::Utf8)?;
    let frames = frames.as_string::<i32>();
    let rows = stacks
        .offsets()
        .windows(2)
        .zip(arguments[1].as_string_view());
    let found = rows.enumerate().map(|(row, (ends, own))| {
        let outermost_first = (ends[0]..ends[1]).rev().map(|frame| frame as usize);
        let known = outermost_first.filter(|&frame| stacks.is_valid(row) && frames.is_valid(frame));
        known
            .map(|frame| frames.value(frame))
            .find(|frame| match own {
                Some(patterns) => names::matches(patterns, frame),
                None => !names::is_system(frame),
            })
    });
    Ok(Arc::new(found.collect::<StringViewArray>()))
}
