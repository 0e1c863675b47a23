//! Changing a block's size where it lies.

use super::{Allocator, Block, Request};
use crate::mixed::Mixed;
use crate::pages::{PageRequest, Pages, Run};
use crate::platform::Platform;
use crate::slabs::{Slabs, State};

impl<P: Platform> Allocator<P> {
    /// Brings a block as near to what `request` needs as it can, and returns its usable bytes. A
    /// large block gains or loses pages, and a mixed one may gain grains.
    #[inline(never)]
    pub fn resize_in_place(self, block: Block, request: Request) -> usize {
        let (geometry, need) = (self.geometry(), request.need(self.geometry()));
        let resized = match block {
            Block::Large(run) if need.pages.length != 0 => {
                Block::Large(self.resize_run(run, need.pages.length))
            }
            Block::Mixed(mut extent) if need.grains.length > extent.grains => {
                if Mixed(self.0).grow(extent, need.grains.length) {
                    extent.grains = need.grains.length;
                }
                Block::Mixed(extent)
            }
            _ => block,
        };
        resized.bytes(geometry)
    }

    #[inline(always)]
    fn resize_run(self, run: Run, wanted: u32) -> Run {
        let (pages, resized) = (
            Pages(self.0),
            Run {
                pages: wanted,
                ..run
            },
        );
        let keep = || Slabs(self.0).set_state(run.first, State::large(wanted));
        if wanted < run.pages {
            keep();
            pages.release(Run::of(resized.end()..run.end()));
        } else if wanted > run.pages {
            let more = wanted - run.pages;
            if pages.free_from(run.end(), more) < more {
                return run;
            }
            pages.begin_claim(0);
            let claimed = pages.claim_at(run.end(), PageRequest::exactly(more)).pages;
            pages.end_claim(claimed);
            if claimed == 0 {
                return run;
            }
            keep();
        }
        resized
    }
}
