//! The cheapest path through the matrix of two runs, in memory linear in their lengths.
//!
//! The matrix is cut into a fixed number of tiles. One pass computes the least cumulative costs,
//! tiles on one anti-diagonal in parallel, and keeps only each tile's last row and column. Walking
//! back, each tile that the path crosses is treated the same way, until one is small enough to
//! keep whole. The path is therefore exactly that of the whole matrix, ties included.

use std::ops::Range;

use rayon::prelude::*;

use super::tile::{Borders, Matrix, Tile};
use super::{Cell, Run};

/// Tiles along each side. More recompute less on the way back, and keep more edges.
const TILES: usize = if cfg!(test) { 3 } else { 32 };

/// A tile with no more cells than this is kept whole.
const WHOLE_CELLS: usize = if cfg!(test) { 40 } else { 1 << 19 };

/// The edges of every level of tiles, the window, and the path.
pub const BYTES_PER_SAMPLE: usize = 8 * (TILES + 16);

#[derive(Debug)]
pub struct Cancelled;

pub fn path(
    a: &Run,
    b: &Run,
    window: &[Range<usize>],
    is_wanted: &(dyn Fn() -> bool + Sync),
) -> Result<Vec<Cell>, Cancelled> {
    let mut search = Search {
        matrix: Matrix::new(&a.series, &b.series, window),
        is_wanted,
        path: Vec::new(),
    };
    let whole = Tile {
        rows: 0..a.len(),
        columns: 0..b.len(),
    };
    search.walk_back(&whole, &Borders::of_origin(&whole))?;
    search.path.reverse();
    Ok(search.path)
}

struct Search<'a> {
    matrix: Matrix<'a>,
    is_wanted: &'a (dyn Fn() -> bool + Sync),
    /// From the end.
    path: Vec<Cell>,
}

impl Search<'_> {
    /// Follows the path back from the tile's last cell. Gives the ends of the rows and columns
    /// that are left when it leaves the tile.
    fn walk_back(&mut self, tile: &Tile, before: &Borders) -> Result<Cell, Cancelled> {
        if self.matrix.cells(tile) <= WHOLE_CELLS {
            return Ok(self.matrix.walk_back(tile, before, &mut self.path));
        }
        let grid = self.fill(tile, before)?;
        let mut ends = (tile.rows.end, tile.columns.end);
        while ends.0 > tile.rows.start && ends.1 > tile.columns.start {
            let place = (
                (ends.0 - 1 - tile.rows.start) / grid.height,
                (ends.1 - 1 - tile.columns.start) / grid.width,
            );
            let mut part = grid.part(place);
            (part.rows.end, part.columns.end) = ends;
            ends = self.walk_back(&part, &grid.before(place))?;
        }
        Ok(ends)
    }

    fn fill<'a>(&self, tile: &'a Tile, before: &'a Borders) -> Result<Grid<'a>, Cancelled> {
        let mut grid = Grid {
            tile,
            outer: before,
            height: tile.rows.len().div_ceil(TILES),
            width: tile.columns.len().div_ceil(TILES),
            last: vec![None; TILES * TILES],
        };
        for diagonal in 0..2 * TILES - 1 {
            let places = (0..TILES).filter_map(|i| Some((i, diagonal.checked_sub(i)?)));
            let places = places.filter(|&place| self.matrix.touches(&grid.part(place)));
            let fill = |place| {
                let last = || {
                    self.matrix
                        .fill(&grid.part(place), &grid.before(place), |_, _| ())
                };
                (self.is_wanted)().then(|| (place, last()))
            };
            let filled: Option<Vec<_>> = Vec::from_iter(places).into_par_iter().map(fill).collect();
            for ((i, j), last) in filled.ok_or(Cancelled)? {
                grid.last[i * TILES + j] = Some(last);
            }
        }
        Ok(grid)
    }
}

/// A tile cut into parts.
struct Grid<'a> {
    tile: &'a Tile,
    outer: &'a Borders,
    height: usize,
    width: usize,
    /// The last row and column of each part that the window touches.
    last: Vec<Option<Borders>>,
}

impl Grid<'_> {
    /// Empty if it lies outside the tile.
    fn part(&self, (i, j): Cell) -> Tile {
        let nth = |all: &Range<usize>, size: usize, n: usize| {
            (all.start + n * size).min(all.end)..(all.start + (n + 1) * size).min(all.end)
        };
        Tile {
            rows: nth(&self.tile.rows, self.height, i),
            columns: nth(&self.tile.columns, self.width, j),
        }
    }

    /// The row above a part and the column to its left.
    fn before(&self, (i, j): Cell) -> Borders {
        let part = self.part((i, j));
        let (height, width) = (part.rows.len(), part.columns.len());
        let last = |i: usize, j: usize| self.last[i * TILES + j].as_ref();
        let outside = |length| vec![f64::INFINITY; length + 1];
        let mut row = match i {
            0 => self.outer.row[j * self.width..][..=width].to_vec(),
            _ => last(i - 1, j).map_or_else(|| outside(width), |last| last.row.clone()),
        };
        let mut column = match j {
            0 => self.outer.column[i * self.height..][..=height].to_vec(),
            _ => last(i, j - 1).map_or_else(|| outside(height), |last| last.column.clone()),
        };
        let corner = match (i, j) {
            (0, _) => row[0],
            (_, 0) => column[0],
            _ => last(i - 1, j - 1).map_or(f64::INFINITY, |last| last.row[self.width]),
        };
        (row[0], column[0]) = (corner, corner);
        Borders { row, column }
    }
}
