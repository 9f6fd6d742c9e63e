commands! {
    Bitmap(BitmapCommand) in Bitmap;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BitmapError {}
