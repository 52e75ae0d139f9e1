//! The form into which an input's batches are put: only the columns in use, with times as bigints,
//! values as doubles and keys in a type that both inputs share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, cast, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{AcrossPartitions, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::{ExecutionPlan, SortOrderPushdownResult};
use itertools::{Itertools, chain};

use super::{KeyShare, Parameters, convert};
use crate::plan::spec::{Extent, Guard, Roles, Source};

pub const ASCENDING: SortOptions = SortOptions {
    descending: false,
    nulls_first: false,
};

#[derive(Clone, Debug, PartialEq)]
enum Conversion {
    None,
    Key(DataType),
    Start,
    End,
    Value,
}

#[derive(Debug)]
pub struct Layout {
    pub roles: Roles<usize>,
    source: SchemaRef,
    /// Each prepared column's origin in the source.
    columns: Vec<(usize, Conversion)>,
    pub schema: SchemaRef,
    /// In the order that they are sorted by. These and the following index prepared columns.
    pub keys: Vec<usize>,
    pub ts: usize,
    pub ties: Vec<(usize, SortOptions)>,
    /// Exclusive, but for a side of a SQL join, where it is the last of the range.
    pub end: Option<usize>,
    pub value: Option<usize>,
    /// Checked within each group, once the rows are in order.
    pub group_guards: Vec<Guard<usize>>,
    /// Checked over the whole input, on the source's columns.
    pub source_guards: Vec<Guard<usize>>,
    share: Option<KeyShare>,
}

impl Layout {
    pub fn of(
        parameters: &Parameters,
        children: &[Arc<dyn ExecutionPlan>],
    ) -> Result<Vec<Arc<Self>>> {
        let Parameters { spec, residual, .. } = parameters;
        let schemas = children.iter().map(|child| child.schema()).collect_vec();
        let mut keys = Vec::new();
        for key in 0..spec.inputs[0].keys.len() {
            let fields = spec
                .inputs
                .iter()
                .zip(&schemas)
                .map(|(roles, schema)| schema.field(roles.keys[key]));
            let fields = fields.collect_vec();
            // Any order of the keys keeps groups together, and this one is the store's.
            let stored = ["feed", "feedlet"]
                .iter()
                .position(|name| name == fields[0].name());
            keys.push((
                stored.unwrap_or(2),
                key,
                convert::common_key_type(&spec.name, &fields)?,
            ));
        }
        keys.sort();
        let sources = || {
            chain(
                &spec.outputs,
                residual.iter().flat_map(|residual| &residual.columns),
            )
        };
        let layouts =
            spec.inputs
                .iter()
                .zip(children)
                .enumerate()
                .map(|(input, (roles, child))| {
                    let passed = sources().filter_map(|source| match *source {
                        Source::Input(from, column) if from == input => Some(column),
                        _ => None,
                    });
                    let keys = keys
                        .iter()
                        .map(|(_, key, data_type)| (roles.keys[*key], data_type.clone()));
                    Self::try_new(roles, &**child, keys, passed, parameters.share).map(Arc::new)
                });
        layouts.collect()
    }

    pub fn try_new(
        roles: &Roles<usize>,
        child: &dyn ExecutionPlan,
        keys: impl Iterator<Item = (usize, DataType)>,
        passed: impl Iterator<Item = usize>,
        share: Option<KeyShare>,
    ) -> Result<Self> {
        let source = child.schema();
        let is_compared = matches!(roles.extent, Extent::Compared { .. });
        if !is_compared {
            convert::check_time(&roles.label, source.field(roles.ts))?;
        }
        if let Extent::Dur(dur) = roles.extent {
            convert::check_time(&roles.label, source.field(dur))?;
        }
        if let Some(value) = roles.value {
            convert::check_value(&roles.label, source.field(value))?;
        }
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        let mut add = |column: usize, conversion: Conversion| {
            let own = source.field(column).data_type();
            let (data_type, keeps_values) = match &conversion {
                Conversion::None => (own.clone(), true),
                Conversion::Key(data_type) => (data_type.clone(), !data_type.is_floating()),
                Conversion::Start => (DataType::Int64, !is_compared),
                Conversion::End => (DataType::Int64, false),
                Conversion::Value => (DataType::Float64, true),
            };
            let unchanged = keeps_values && data_type == *own;
            let entry = (
                column,
                if unchanged {
                    Conversion::None
                } else {
                    conversion
                },
            );
            columns
                .iter()
                .position(|known| *known == entry)
                .unwrap_or_else(|| {
                    fields.push(Field::new(format!("c{}", columns.len()), data_type, true));
                    columns.push(entry);
                    columns.len() - 1
                })
        };
        let keys = keys
            .map(|(key, data_type)| add(key, Conversion::Key(data_type)))
            .collect_vec();
        let ts = add(roles.ts, Conversion::Start);
        let ties = roles.ties.iter().map(|tie| {
            (
                add(tie.column, Conversion::None),
                SortOptions::new(tie.descending, tie.nulls_first),
            )
        });
        let ties = ties.collect();
        let end = match roles.extent {
            Extent::Instant => None,
            Extent::Dur(column) | Extent::Compared { last: column, .. } => {
                Some(add(column, Conversion::End))
            }
        };
        let value = roles.value.map(|value| add(value, Conversion::Value));
        let varying = roles
            .guards
            .iter()
            .filter(|guard| !is_constant(child, guard.column));
        let (mut group_guards, source_guards): (Vec<_>, Vec<_>) = varying
            .cloned()
            .partition(|guard| guard.per_group && !keys.is_empty());
        for guard in &mut group_guards {
            guard.column = add(guard.column, Conversion::None);
        }
        for column in passed.chain(roles.feed) {
            add(column, Conversion::None);
        }
        let schema = Arc::new(Schema::new(fields));
        let roles = roles.clone();
        Ok(Self {
            roles,
            source,
            columns,
            schema,
            keys,
            ts,
            ties,
            end,
            value,
            group_guards,
            source_guards,
            share,
        })
    }

    /// Where a source column that passes through is among the prepared ones.
    pub fn passed(&self, column: usize) -> usize {
        let position = self
            .columns
            .iter()
            .position(|entry| *entry == (column, Conversion::None));
        position.expect("every column that passes through was added")
    }

    /// The prepared column of the key that the user listed as the numbered one.
    pub fn key(&self, key: usize) -> usize {
        let mut prepared = self.keys.iter().copied();
        prepared
            .find(|&column| self.columns[column].0 == self.roles.keys[key])
            .expect("every key was added")
    }

    /// Keys, time and ties, as prepared columns.
    pub fn order(&self) -> Vec<(usize, SortOptions)> {
        let ascending = chain(&self.keys, [&self.ts]).map(|&column| (column, ASCENDING));
        ascending.chain(self.ties.iter().copied()).collect()
    }

    /// The same order as source columns, unless preparing them could disturb it.
    pub fn source_order(&self) -> Option<Vec<(usize, SortOptions)>> {
        let keeps_order = |&key: &usize| match &self.columns[key] {
            (column, Conversion::Key(to)) => {
                let from = self.source.field(*column).data_type();
                (from.is_integer() && to.is_integer()) || from.is_string()
            }
            _ => true,
        };
        let gains_nulls = matches!(self.roles.extent, Extent::Compared { last, .. }
            if self.roles.keeps_nulls && self.source.field(last).is_nullable());
        let order = self
            .order()
            .into_iter()
            .map(|(column, options)| (self.columns[column].0, options));
        (self.keys.iter().all(keeps_order) && !gains_nulls).then(|| order.collect())
    }

    /// The orders that serve. One that starts with `feed` does if there must be only one feed.
    fn sufficient_orders(&self) -> Vec<Vec<PhysicalSortExpr>> {
        let Some(order) = self.source_order() else {
            return Vec::new();
        };
        let feed = self
            .source_guards
            .iter()
            .find(|guard| guard.what == "feed" && !self.source.field(guard.column).is_nullable());
        let feed_first = feed.map(|feed| [&[(feed.column, ASCENDING)], &order[..]].concat());
        let orders = chain(feed_first, [order]);
        orders
            .map(|order| sort_exprs(&self.source, order))
            .collect()
    }

    pub fn is_in_order(&self, child: &dyn ExecutionPlan) -> Result<bool> {
        let properties = child.properties();
        if properties.partitioning.partition_count() == 1 {
            for order in self.sufficient_orders() {
                if properties.eq_properties.ordering_satisfy(order)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// A plan for the same rows that reads them in order, if the scan below can.
    pub fn ask_for_order(
        &self,
        child: &dyn ExecutionPlan,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        for order in self.sufficient_orders().into_iter().rev() {
            if let SortOrderPushdownResult::Exact { inner } = child.try_pushdown_sort(&order)?
                && self.is_in_order(&*inner)?
            {
                return Ok(Some(inner));
            }
        }
        Ok(None)
    }

    pub fn prepare(&self, source: &RecordBatch) -> Result<RecordBatch> {
        let label = &self.roles.label;
        let columns = self.columns.iter().map(|(column, conversion)| {
            let array = source.column(*column);
            match (conversion, &self.roles.extent) {
                (Conversion::None, _) => Ok(Arc::clone(array)),
                (Conversion::Key(data_type), _) => convert::key(array, data_type),
                (Conversion::Value, _) => Ok(cast(array, &DataType::Float64)?),
                (Conversion::Start, Extent::Compared { .. }) => self.compared_start(source),
                (Conversion::End, Extent::Compared { .. }) => {
                    Ok(Arc::new(convert::rank(array)?) as _)
                }
                (Conversion::Start, _) => convert::time(label, array),
                (Conversion::End, _) => {
                    let ts = convert::time(label, source.column(self.roles.ts))?;
                    convert::end(
                        label,
                        ts.as_primitive(),
                        convert::time(label, array)?.as_primitive(),
                    )
                }
            }
        });
        let mut batch = RecordBatch::try_new(Arc::clone(&self.schema), columns.try_collect()?)?;
        if let Some(share) = self.share {
            batch = share.keep(&batch, &self.key_arrays(&batch))?;
        }
        let required = chain!([self.ts], self.end, self.value).map(|column| batch.column(column));
        match all_valid(required) {
            Some(valid) if !self.roles.keeps_nulls => Ok(filter_record_batch(
                &batch,
                &BooleanArray::new(valid.into_inner(), None),
            )?),
            _ => Ok(batch),
        }
    }

    /// The first of a SQL join's closed range, or NULL for a row that can match nothing.
    fn compared_start(&self, source: &RecordBatch) -> Result<ArrayRef> {
        let mut first = convert::rank(source.column(self.roles.ts))?;
        let Extent::Compared {
            last,
            strict,
            null_keys_match,
        } = self.roles.extent
        else {
            return Ok(Arc::new(first));
        };
        if strict
            && first
                .values()
                .iter()
                .fold(false, |any, &v| any | (v == i64::MAX))
        {
            first = first.unary_opt(|value| value.checked_add(1));
        } else if strict {
            first = first.unary(|value| value.wrapping_add(1));
        }
        let keys = self.roles.keys.iter().filter(|_| !null_keys_match);
        let valid = all_valid(chain(keys, [&last]).map(|&column| source.column(column)));
        let valid = NullBuffer::union(first.nulls(), valid.as_ref());
        Ok(Arc::new(Int64Array::new(first.values().clone(), valid)))
    }

    pub fn key_arrays(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        self.keys
            .iter()
            .map(|&key| Arc::clone(batch.column(key)))
            .collect()
    }

    pub fn times<'a>(&self, batch: &'a RecordBatch) -> &'a Int64Array {
        batch.column(self.ts).as_primitive()
    }
}

/// Which rows have no NULL in any of the arrays; `None` if that is all of them.
fn all_valid<'a>(arrays: impl Iterator<Item = &'a ArrayRef>) -> Option<NullBuffer> {
    let valid = arrays.fold(None, |valid, array| {
        NullBuffer::union(valid.as_ref(), array.logical_nulls().as_ref())
    });
    valid.filter(|valid| valid.null_count() > 0)
}

fn column_expr(schema: &Schema, index: usize) -> PhysicalExprRef {
    Arc::new(Column::new(schema.field(index).name(), index))
}

pub fn sort_exprs(schema: &Schema, order: Vec<(usize, SortOptions)>) -> Vec<PhysicalSortExpr> {
    let order = order.into_iter().unique_by(|(column, _)| *column);
    order
        .map(|(column, options)| PhysicalSortExpr::new(column_expr(schema, column), options))
        .collect()
}

pub fn is_constant(plan: &dyn ExecutionPlan, column: usize) -> bool {
    let constant = plan
        .properties()
        .eq_properties
        .is_expr_constant(&column_expr(&plan.schema(), column));
    matches!(constant, Some(AcrossPartitions::Uniform(Some(_))))
}
