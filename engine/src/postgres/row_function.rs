//! SQL functions that work a row at a time on text, for where brevity matters more than speed.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use arrow::array::{Array, AsArray, new_empty_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use itertools::Itertools;

/// One row's arguments.
pub struct Arguments<'a>(pub &'a [Option<&'a str>]);

impl Arguments<'_> {
    /// `None` if it is NULL or left out.
    pub fn text(&self, index: usize) -> Option<&str> {
        *self.0.get(index)?
    }

    pub fn parsed<T: FromStr>(&self, index: usize) -> Option<T> {
        self.text(index)?.parse().ok()
    }
}

type Call = dyn Fn(Arguments) -> crate::Result<Option<ScalarValue>> + Send + Sync;

/// A function of any arguments. What `call` gives is cast to `returns`.
pub fn row_function<T: Into<ScalarValue>>(
    name: &'static str,
    returns: DataType,
    call: impl Fn(Arguments) -> crate::Result<Option<T>> + Send + Sync + 'static,
) -> ScalarUDF {
    let any = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
    ScalarUDF::from(RowFunction {
        name,
        returns,
        signature: Signature::one_of(any, Volatility::Stable),
        call: Box::new(move |arguments| Ok(call(arguments)?.map(Into::into))),
    })
}

struct RowFunction {
    name: &'static str,
    returns: DataType,
    signature: Signature,
    call: Box<Call>,
}

impl fmt::Debug for RowFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for RowFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for RowFunction {}

impl Hash for RowFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for RowFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.returns)));
        }
        let as_text = |values: &ColumnarValue| -> Result<_> {
            let values = cast(&values.to_array(call.number_rows)?, &DataType::Utf8View)?;
            Ok(values.as_string_view().clone())
        };
        let columns: Vec<_> = call.args.iter().map(as_text).try_collect()?;
        let results = (0..call.number_rows).map(|row| {
            let cells = columns
                .iter()
                .map(|column| column.is_valid(row).then(|| column.value(row)));
            match (self.call)(Arguments(&cells.collect_vec()))? {
                Some(value) if value.data_type() == self.returns => Ok(value),
                Some(value) => value.cast_to(&self.returns),
                None => ScalarValue::try_new_null(&self.returns),
            }
        });
        let results: Vec<_> = results.try_collect()?;
        ScalarValue::iter_to_array(results).map(ColumnarValue::Array)
    }
}
