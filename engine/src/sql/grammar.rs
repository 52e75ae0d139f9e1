//! PostgreSQL's grammar, in time that follows a statement's length.
//!
//! The parser's own version reads every argument of a call twice, once as a possible name, which
//! doubles the work at each level of nesting. Here a name is one word. Where the parser still goes
//! back and tries again, a budget of steps ends it.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

/// A statement that is read once takes about one step for each token.
const STEPS_PER_TOKEN: usize = 200;

#[derive(Debug)]
pub struct Grammar {
    steps_left: Cell<usize>,
}

impl Grammar {
    /// For parsing this many tokens.
    pub fn new(tokens: usize) -> Self {
        Self {
            steps_left: Cell::new(tokens * STEPS_PER_TOKEN),
        }
    }
}

/// Each of the switches that [`PostgreSqlDialect`] sets, but for the one on arguments' names.
macro_rules! as_in_postgres {
    ($($switch:ident)*) => {$(
        fn $switch(&self) -> bool {
            POSTGRES.$switch()
        }
    )*};
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        POSTGRES.dialect()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        POSTGRES.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        POSTGRES.is_identifier_part(character)
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        POSTGRES.is_reserved_for_identifier(keyword)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        POSTGRES.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        POSTGRES.get_next_precedence(parser)
    }

    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let steps_left = self
            .steps_left
            .replace(self.steps_left.get().saturating_sub(1));
        (steps_left == 0).then_some(Err(ParserError::RecursionLimitExceeded))
    }

    /// The parser's own version takes all that follows `IS DISTINCT FROM` as its right side.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        let comparison = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        let right = parser.parse_subexpr(precedence);
        Some(right.map(|right| comparison(left.clone().into(), right.into())))
    }

    as_in_postgres! {
        supports_unicode_string_literal supports_filter_during_aggregation supports_group_by_expr
        allow_extract_custom allow_extract_single_quotes supports_create_index_with_clause
        supports_explain_with_utility_options supports_listen_notify supports_factorial_operator
        supports_bitwise_shift_operators supports_comment_on supports_load_extension
        supports_named_fn_args_with_colon_operator supports_empty_projections
        supports_nested_comments supports_string_escape_constant
        supports_numeric_literal_underscores supports_array_typedef_with_brackets
        supports_geometric_types supports_set_names supports_alter_column_type_using
        supports_notnull_operator supports_interval_options supports_insert_table_alias
        supports_create_table_like_parenthesized supports_select_wildcard_with_alias
        supports_comma_separated_trim supports_xml_expressions supports_comment_optimizer_hint
    }
}
