import { Injectable } from '@nestjs/common';
import type { Product } from '../shop/product.repository.js';

/** Products by id, in this process's memory. */
@Injectable()
export class ProductMap extends Map<number, Product> {}
