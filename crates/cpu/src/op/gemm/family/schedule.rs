//! A configuration of either family, as a typed value.

use kernsmith_core::{Config, ConfigError};
use kernsmith_tiles::Isa;

/// Defines an enum whose variants are the named values of a parameter.
macro_rules! choices {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name { $($(#[$doc])* $variant),+ }

        impl $name {
            pub const NAMES: &[&str] = &[$($text),+];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            fn named(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}

choices!(
    /// The family, which is named for its tile.
    Tile {
        /// Vectors run along the rows of C.
        Outer = "outer",
        /// Vectors run along the sums.
        Dot = "dot",
    }
);

choices!(
    /// The operand whose strip stays in the first cache while the other's block goes past it.
    Hold { A = "a", B = "b" }
);

choices!(
    /// Which memory a tile asks for ahead of its reads.
    Prefetch {
        Off = "off",
        /// What it will read a few steps from now.
        Near = "near",
        /// What the tile for the next columns will read.
        Across = "across",
        /// What it will read in the next block of the sums.
        Block = "block",
        /// The rows of A that the next strip will read.
        Down = "down",
    }
);

choices!(
    /// The dimensions that are cut into tasks. All but `Batch` first deal out the batch as far as it divides evenly.
    Split { M = "m", Mn = "mn", N = "n", Mnk = "mnk", K = "k", Batch = "batch" }
);

/// How to compute a product. With `swap`, every other field describes the transposed product, Cᵀ = Bᵀ·Aᵀ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Schedule {
    pub tile: Tile,
    pub isa: Isa,
    /// The most rows in a tile.
    pub rows: usize,
    /// The most vectors in a row of an outer tile; 1 for a dot tile.
    pub vectors: usize,
    /// Always B for a dot tile.
    pub hold: Hold,
    pub swap: bool,
    pub pack_a: bool,
    pub pack_b: bool,
    /// The most terms of a sum in one block.
    pub kc: usize,
    /// The most columns in one block.
    pub nc: usize,
    pub prefetch: Prefetch,
    pub threads: usize,
    pub split: Split,
    /// Tasks for each thread. More than one lets a fast core take work from a slow one.
    pub tasks: usize,
}

impl Schedule {
    pub fn to_config(self) -> Config {
        let sizes = [
            ("rows", self.rows),
            ("swap", self.swap.into()),
            ("pack_a", self.pack_a.into()),
            ("pack_b", self.pack_b.into()),
            ("kc", self.kc),
            ("nc", self.nc),
            ("threads", self.threads),
            ("tasks", self.tasks),
        ];
        let config = (sizes.into_iter())
            .fold(Config::new(self.tile.name()), |config, (name, size)| config.with(name, size as i64))
            .with("isa", self.isa.name())
            .with("prefetch", self.prefetch.name())
            .with("split", self.split.name());
        match self.tile {
            Tile::Outer => config.with("vectors", self.vectors as i64).with("hold", self.hold.name()),
            Tile::Dot => config,
        }
    }

    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let invalid = |name: &str| ConfigError(format!("`{name}` is missing or invalid in {config}"));
        let size = |name| config.size(name).filter(|&size| size > 0).ok_or_else(|| invalid(name));
        let switch = |name| config.size(name).filter(|&on| on <= 1).map(|on| on == 1).ok_or_else(|| invalid(name));
        let text = |name| config.text(name).unwrap_or_default();
        let tile = Tile::named(config.family()).ok_or_else(|| invalid(Config::FAMILY_KEY))?;
        let (vectors, hold) = match tile {
            Tile::Outer => (size("vectors")?, Hold::named(text("hold")).ok_or_else(|| invalid("hold"))?),
            Tile::Dot => (1, Hold::B),
        };
        Ok(Self {
            tile,
            isa: Isa::named(text("isa")).ok_or_else(|| invalid("isa"))?,
            rows: size("rows")?,
            vectors,
            hold,
            swap: switch("swap")?,
            pack_a: switch("pack_a")?,
            pack_b: switch("pack_b")?,
            kc: size("kc")?,
            nc: size("nc")?,
            prefetch: Prefetch::named(text("prefetch")).ok_or_else(|| invalid("prefetch"))?,
            threads: size("threads")?,
            split: Split::named(text("split")).ok_or_else(|| invalid("split"))?,
            tasks: size("tasks")?,
        })
    }
}
