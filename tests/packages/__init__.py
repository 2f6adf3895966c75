"""The wheel, the npm package, the image and the JUnit recipe, as their users get them."""
