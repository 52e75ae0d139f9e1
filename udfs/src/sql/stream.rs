//! A table argument, seen as a stream: which of its columns are time, value, keys and guards.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;
use tine_schema::Table;

use super::arguments::{Arguments, By};
use crate::plan::spec::{Extent, Guard, Roles, Tie};

pub struct Stream {
    pub plan: LogicalPlan,
    pub roles: Roles<Column>,
    mixes: bool,
}

/// Whether the plan reads any of the tables.
pub fn reads(plan: &LogicalPlan, tables: &[Table]) -> Result<bool> {
    plan.exists(|node| {
        Ok(matches!(node, LogicalPlan::TableScan(scan)
            if tables.iter().any(|table| table.name() == scan.table_name.table())))
    })
}

/// Whether a `name` column tells series apart. Names of calls or events do not: their
/// durations may well be summed across names.
pub fn names_are_series(plan: &LogicalPlan) -> Result<bool> {
    Ok(reads(plan, &[Table::Samples])? || !reads(plan, &Table::ALL)?)
}

pub fn find(plan: &LogicalPlan, name: &str) -> Option<Column> {
    plan.schema()
        .iter()
        .find(|(_, field)| field.name() == name)
        .map(Column::from)
}

pub fn require(plan: &LogicalPlan, label: &str, name: &str, advice: &str) -> Result<Column> {
    if let Some(column) = find(plan, name) {
        return Ok(column);
    }
    let columns = plan.schema().fields().iter().map(|f| f.name()).join(", ");
    plan_err!("{label} has no column \"{name}\"; its columns are {columns}\n  help: {advice}")
}

impl Stream {
    /// Any relation with a `ts`, as instants.
    pub fn instants(arguments: &mut Arguments, name: &str, by: &By) -> Result<Self> {
        Self::timed_by(
            arguments,
            name,
            by,
            ("ts", "select the time, in nanoseconds, AS ts"),
        )
    }

    /// A result of `align`.
    pub fn path(arguments: &mut Arguments, name: &str, by: &By) -> Result<Self> {
        let advice = "give the result of align";
        let mut path = Self::timed_by(arguments, name, by, ("ts_a", advice))?;
        let ts_b = require(&path.plan, &path.roles.label, "ts_b", advice)?;
        path.roles.ties.push(Tie::ascending(ts_b));
        Ok(path)
    }

    fn timed_by(
        arguments: &mut Arguments,
        name: &str,
        by: &By,
        (time, advice): (&str, &str),
    ) -> Result<Self> {
        let plan = arguments.table(name)?;
        let label = format!("the argument \"{name}\" of {}", arguments.filter.name);
        let ts = require(&plan, &label, time, advice)?;
        let key = |key: &String| {
            require(
                &plan,
                &label,
                key,
                "every table needs each column of \"by\"",
            )
        };
        let keys = by.columns.iter().map(key).try_collect()?;
        let roles = Roles::new(&label, keys, ts);
        Ok(Self {
            plan,
            roles,
            mixes: by.mixes,
        }
        .guarded("feed", false))
    }

    pub fn intervals(arguments: &mut Arguments, name: &str, by: &By) -> Result<Self> {
        Self::instants(arguments, name, by)?.with_dur()
    }

    /// Intervals, or else samples or events as instants. Any other relation without `dur` is
    /// refused, as it is more likely intervals whose `dur` was forgotten.
    pub fn intervals_or_instants(arguments: &mut Arguments, name: &str, by: &By) -> Result<Self> {
        let stream = Self::instants(arguments, name, by)?;
        let has_instants = stream.find("value").is_some()
            || reads(
                &stream.plan,
                &[Table::Samples, Table::Events, Table::Stacks],
            )?;
        if has_instants && stream.find("dur").is_none() {
            return Ok(stream);
        }
        stream.with_dur()
    }

    pub fn samples(arguments: &mut Arguments, name: &str, by: &By) -> Result<Self> {
        let mut stream = Self::instants(arguments, name, by)?.in_seq_order();
        let advice = "a sample stream has ts and value; select a number AS value";
        stream.roles.value = Some(require(&stream.plan, &stream.roles.label, "value", advice)?);
        if names_are_series(&stream.plan)? {
            stream = stream.guarded("name", true);
        }
        Ok(stream)
    }

    pub fn with_any_dur(self) -> Result<Self> {
        match self.find("dur") {
            Some(_) => self.with_dur(),
            None => Ok(self),
        }
    }

    pub fn with_dur(mut self) -> Result<Self> {
        let advice =
            "an interval stream has ts and dur; select the length AS dur, or 0 AS dur for instants";
        self.roles.extent = Extent::Dur(require(&self.plan, &self.roles.label, "dur", advice)?);
        Ok(self)
    }

    /// Whether a column `name` tells several series apart within a group.
    pub fn has_named_series(&self) -> bool {
        self.roles.guards.iter().any(|guard| guard.what == "name")
    }

    /// Makes that column the last key.
    pub fn key_by_name(&mut self) {
        let names = self
            .roles
            .guards
            .extract_if(.., |guard| guard.what == "name");
        self.roles.keys.extend(names.map(|guard| guard.column));
    }

    pub fn in_seq_order(mut self) -> Self {
        self.roles.ties.extend(self.find("seq").map(Tie::ascending));
        self
    }

    fn guarded(mut self, what: &str, per_group: bool) -> Self {
        if let Some(column) = self.find(what)
            && !self.mixes
            && !self.roles.keys.contains(&column)
        {
            self.roles.guards.push(Guard {
                column,
                what: what.to_owned(),
                per_group,
            });
        }
        self
    }

    /// The result of a filter that merged `original`, whose groups it keeps.
    pub fn merged(plan: LogicalPlan, original: &Roles<Column>) -> Self {
        let column = |name: &str| Column::new_unqualified(name);
        let keys = original.keys.iter().map(|key| column(&key.name)).collect();
        let mut roles = Roles::new(&original.label, keys, column("ts"));
        roles.extent = Extent::Dur(column("dur"));
        Self {
            plan,
            roles,
            mixes: true,
        }
    }

    pub fn find(&self, name: &str) -> Option<Column> {
        find(&self.plan, name)
    }

    pub fn columns(&self) -> Vec<Column> {
        self.plan.schema().columns()
    }
}
