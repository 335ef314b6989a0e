from parts import saying
from shop.sign import SIGN

graph = saying(SIGN)
